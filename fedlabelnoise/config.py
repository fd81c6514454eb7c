"""`RunConfig`: the only list of keys. `docs/keys.md` is generated from it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedlabelnoise.errors import InputError, unknown

MAX_CLIENTS = 100_000
MAX_ROUNDS = 1_000_000
MAX_HOSTS = 1_024
_COLUMNS = ("label", "id", "client", "path", "true-label", "test-label")
PRETRAINED = "resnet18.a1_in1k"
READING_KEYS = (*(f"{name}-column" for name in _COLUMNS), "decimal")
"""They say how a user's files are laid out, so each site may set its own."""

Round = Annotated[int, Field(ge=1, le=MAX_ROUNDS)]


def _key(default: Any, meaning: str, *, auto: str | None = None, **limits: Any) -> Any:
    """Declare a key. `auto` says in words how `runs.settings` replaces an unset default."""
    extra: Any = {"auto": auto} if auto else None
    return Field(default, description=meaning, json_schema_extra=extra, **limits)


class RunConfig(BaseModel):
    """The settings of one run. Attributes use underscores where keys use hyphens."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
    )

    # Method
    method: str = _key(
        "consensus", "A name that `fedlabelnoise methods` lists, or your own `file.py:function`."
    )
    server_rule: Literal["fedavg", "fedadam", "median", "trimmed-mean"] = _key(
        "fedavg", "How models are combined, by the server or by each peer."
    )
    server_lr: float = _key(0.01, "Step size of `fedadam`.", gt=0)
    trim_fraction: float = _key(0.2, "Share that `trimmed-mean` cuts at each end.", ge=0, lt=0.5)
    warmup_rounds: int = _key(
        0,
        "Rounds in which a filter keeps every sample.",
        auto="a sixth of `rounds`, rounded up",
        ge=0,
    )
    refilter: Literal["round", "epoch", "batch"] = _key(
        "round", "How often a filter that looks through the G-model judges again."
    )
    knn_k: int = _key(
        10,
        "Neighbours in a kNN vote.",
        auto="10; up to 30 for large clients in files",
        ge=1,
        le=1_000,
    )
    correction_round: Round | Literal["auto"] = _key(
        1, "Round of the label vote, or `auto`.", auto="half of `rounds`"
    )
    vote: Literal["majority", "weighted", "soft"] = _key("majority", "How voters are counted.")
    vote_margin: float = _key(
        0.0, "Lead over the given label, as a share of the votes, needed to change it.", ge=0, le=1
    )
    p_model: str = _key(
        PRETRAINED, "Frozen network of `fedknn-pretrain`: a timm name or a weights file."
    )
    options: str = _key("", "The method's own settings, as `a=1,b=2`.")

    # Data
    dataset: Literal[
        "digits",
        "mnist",
        "fashion-mnist",
        "cifar10",
        "cifar100",
        "cifar10n",
        "cifar100n",
        "clothing1m",
        "animal10n",
        "files",
    ] = _key("digits", "The data set; `files` for your own.")
    data_dir: str = _key("", "Folder that holds the data set's files.")
    label_set: str = _key(
        "", "Which human labels of `cifar10n` or `cifar100n`.", auto="`worst`; `noisy`"
    )
    validation: float = _key(
        0.0, "Share of the training samples to score on, in place of the test set.", ge=0, lt=1
    )
    train_samples: int = _key(0, "Use only the first so many training samples; 0 for all.", ge=0)
    download: bool = _key(False, "Download missing files into `data-dir`.")
    cache_dir: str = _key(
        "", "Folder for decoded images, features and large tables.", auto="`~/.cache/fedlabelnoise`"
    )

    # Your files
    label_column: str = _key("label", "Column of the given labels.")
    id_column: str = _key("id", "Column of the samples' ids, if there is one.")
    client_column: str = _key("client", "Column that names each sample's client, if there is one.")
    path_column: str = _key("path", "Column of image paths, if the table lists images.")
    true_label_column: str = _key("", "Column of known true labels, used for scoring only.")
    test_label_column: str = _key(
        "", "Column of the test set's labels.", auto="the true-label column, else the label column"
    )
    decimal: Literal["auto", "point", "comma"] = _key("auto", "The decimal mark in tables.")
    # The underscore keeps it apart from a method of pydantic's.
    schema_: str = _key("", "A schema file.", auto="derived from the training data")
    reviewed_labels: str = _key("", "A label list with reviewed rows, or a folder of such lists.")

    # Split
    clients: int = _key(
        10,
        "Number of clients.",
        auto="100 under a server; up to 10 for digits, files and gossip",
        ge=1,
        le=MAX_CLIENTS,
    )
    partition: Literal["iid", "dirichlet", "classes", "overlapping"] = _key(
        "iid", "How samples are dealt out."
    )
    partitioner: str = _key(
        "", "Your `file.py:function` that gives a flwr-datasets partitioner, used instead."
    )
    alpha: float = _key(1.5, "Dirichlet concentration; smaller is more skewed.", ge=1e-3, le=1e6)
    classes_per_client: int = _key(5, "Classes a client holds under `partition=classes`.", ge=1)
    samples_per_client: int = _key(
        600, "Samples that a client draws under `partition=overlapping`.", ge=1
    )

    # Noise
    noise: Literal["none", "symmetric", "pairflip", "asymmetric", "instance"] = _key(
        "symmetric",
        "Synthetic label noise.",
        auto="`symmetric`; for `files` and real noise, `none` unless `noise-rate` is set",
    )
    noise_rate: float = _key(
        0.5,
        "Share of labels made wrong.",
        auto="0.5 for symmetric noise, else 0.3",
        ge=0,
        le=1,
    )
    noise_jitter: float = _key(
        0.0, "Each client's rate is drawn from `noise-rate` plus or minus this.", ge=0, le=0.5
    )
    noise_order: Literal["andc", "dcan"] = _key(
        "dcan", "Add noise, then divide among clients; or divide, then add noise."
    )
    noise_support: Literal["local", "all"] = _key(
        "local",
        "Under `dcan`, flip among the client's own classes or among all.",
        auto="`local`; `all` under `noise-spread=some-clients`",
    )
    noise_spread: Literal["even", "dirichlet", "some-clients"] = _key(
        "even", "How unevenly the wrong labels fall on the clients."
    )
    noisy_clients: float = _key(
        0.5, "Under `noise-spread=some-clients`, a client's chance to be noisy.", ge=0, le=1
    )

    # Training
    model: str = _key(
        "mlp", "A built-in network, a timm name, or your own `module:function`.", auto="by data set"
    )
    freeze: bool = _key(True, "Keep a timm network as it is, and train a `head` on its features.")
    head: Literal["linear", "mlp"] = _key("mlp", "The network on top of a frozen one.")
    image_size: int = _key(
        0,
        "Side in pixels that your image files, or a frozen network's inputs, are resized to.",
        auto="the schema's: 64 for image files",
        ge=0,
        le=4_096,
    )
    weights_dir: str = _key(
        "", "Folder with timm weights as `<name>.safetensors`, to work offline."
    )
    rounds: Round = _key(60, "Number of rounds.", auto="30 for digits and files, else 60")
    fraction: float = _key(
        1.0,
        "Share of clients that a server picks each round.",
        auto="10 clients; all sites",
        gt=0,
        le=1,
    )
    local_epochs: int = _key(
        1, "Passes over a client's data in a round.", auto="by data set", ge=1, le=10_000
    )
    batch_size: int = _key(
        32,
        "Samples in a batch, before filtering.",
        auto="32; more for very large clients in files",
        ge=1,
    )
    lr: float = _key(0.01, "SGD's learning rate.", auto="by data set", gt=0)
    momentum: float = _key(0.9, "SGD's momentum; it restarts each round.", ge=0, lt=1)
    weight_decay: float = _key(0.0, "SGD's weight decay.", ge=0)
    augment: Literal["none", "crop", "crop-flip"] = _key(
        "none",
        "Random shifts of training images, and also mirroring.",
        auto="`crop-flip` for the colour data sets, else `none`",
    )
    eval_every: int = _key(1, "Rounds between evaluations; 0 for the last round only.", ge=0)
    eval_from: Round = _key(1, "Earlier rounds are not evaluated, but for the last.")
    true_losses: bool = _key(
        False, "In a simulation, record the loss of right and of wrong labels after local training."
    )

    # Overlay
    topology: str = _key(
        "star", "`star`, `complete`, `ring`, `random` or an edge-list file.", auto="by method"
    )
    neighbors: int = _key(4, "Partners under `random`; models to wait for under `async`.", ge=1)
    timing: Literal["sync", "async"] = _key("sync", "Whether peers wait for the slowest one.")
    wait_limit: float = _key(2.0, "Virtual time that an `async` peer waits for models.", ge=0)
    speed_spread: float = _key(
        1.0, "A peer's step takes from 1 to this many units of virtual time.", ge=1, le=100
    )
    offline_rate: float = _key(0.0, "Share of peers offline in each round.", ge=0, lt=1)
    message_loss: float = _key(0.0, "Probability that a model is lost on its way.", ge=0, le=1)

    # Privacy
    dp_noise: float = _key(
        0.0,
        "Deviation of the noise on each update, in units of `dp-clip`; 0 for off.",
        ge=0,
        le=1e6,
    )
    dp_clip: float = _key(1.0, "With `dp-noise`, the longest that an update may be.", gt=0)
    dp_delta: float = _key(1e-5, "The delta at which epsilon is reported.", ge=1e-15, lt=1)

    # Deployment
    sites: str = _key("", "The sites' names, with commas. `fedlabelnoise deploy init` sets it.")
    min_replies: int = _key(
        1,
        "Usable replies that a deployed round needs.",
        auto="more than half of the sites asked",
        ge=1,
    )
    round_retries: int = _key(3, "Further tries of a round with too few replies.", ge=0, le=10_000)

    # Run
    seed: int = _key(0, "Source of every random draw.", ge=0, lt=2**63)
    device: Literal["auto", "cpu", "cuda"] = _key("auto", "Where clients compute.")
    engine: Literal["flower", "inline"] = _key("flower", "`inline` needs neither Flower nor Ray.")
    hosts: int | None = _key(
        None,
        "Flower nodes, or inline threads, that share the clients.",
        auto="by cores",
        ge=1,
        le=MAX_HOSTS,
    )
    threads: int | None = _key(
        None,
        "Threads for each host.",
        auto="1 for a model under 1 MiB, else cores over `hosts`",
        ge=1,
        le=1_024,
    )
    gpus: int | None = _key(
        None, "GPUs to spread the hosts over.", auto="those visible", ge=0, le=MAX_HOSTS
    )
    trainer: Literal["auto", "one-by-one", "batched"] = _key(
        "auto", "Whether a cohort trains as one stacked network. `auto` does so where it is faster."
    )
    cohort_size: int | None = _key(
        None,
        "The most clients that a host serves together.",
        auto="by memory, and clients a host",
        ge=1,
        le=1_024,
    )
    precision: Literal["auto", "float32", "bfloat16"] = _key(
        "auto", "Of a training step's arithmetic. `auto` is `bfloat16` on a GPU that has it."
    )
    ray_address: str = _key("", "`host:port` of a running Ray cluster to join.")
    round_timeout: float = _key(
        7_200.0,
        "Seconds that a round may take on Flower.",
        auto="7,200; 600 in a deployment",
        gt=0,
        le=1e7,
    )
    report: bool = _key(True, "Write `report.html`, which takes a few seconds.")
    tensorboard: bool = _key(False, "Also log each round to `tensorboard/` in the run folder.")
    resume: bool = _key(False, "Go on with the run in `out`, as `fedlabelnoise resume` does.")
    out: str = _key("", "The run folder.", auto="a new folder under `runs/`")

    def as_keys(self) -> dict[str, Any]:
        """Return every setting under its key, in the order above."""
        return self.model_dump(by_alias=True)

    def chosen(self, key: str) -> Any:
        """Return a key's value if it is not the default, else None."""
        return value if (value := self.as_keys()[key]) != KEYS[key].default else None

    @property
    def site_names(self) -> tuple[str, ...]:
        return tuple(name.strip() for name in self.sites.split(",") if name.strip())


KEYS = {str(field.alias): field for field in RunConfig.model_fields.values()}


def choices(key: str) -> list[str]:
    """List the words that `key` accepts; empty if it takes anything else too."""
    words = get_args(KEYS[key].annotation)
    return list(words) if all(isinstance(word, str) for word in words) else []


def spell(key: object) -> str:
    """Give a key its one spelling, or refuse it with the nearest match."""
    spelled = str(key).strip().lower().replace("_", "-")
    if spelled not in KEYS:
        raise unknown("key", key, KEYS)
    return spelled


def parse(settings: Mapping[str, Any]) -> RunConfig:
    """Check each setting on its own. None and "" mean unset; text stands for numbers too."""
    given = {}
    for name, value in settings.items():
        key = spell(name)
        if (value := _tidy(key, value)) not in (None, ""):
            given[key] = value
    try:
        return RunConfig.model_validate(given)
    except ValidationError as error:
        raise _refusal(error) from None


def _tidy(key: str, value: Any) -> Any:
    if key == "noise" and value is None:  # surely meant as "none", not as the default noise
        return "none"
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    if hasattr(value, "tolist"):  # NumPy's scalars
        return value.tolist()
    if isinstance(value, bool):  # or it would pass for the number 0 or 1
        return str(value)
    if key == "options" and isinstance(value, Mapping):
        return ",".join(f"{name}={setting}" for name, setting in value.items())
    if isinstance(value, str):
        is_word = choices(key) or key == "correction-round"
        return value.strip().lower().replace("_", "-") if is_word else value.strip()
    return value


def _refusal(error: ValidationError) -> InputError:
    first = error.errors()[0]
    key, value = str(first["loc"][0]), first["input"]
    if words := choices(key):
        return unknown(key, value, words)
    message = f"{key}={value} is refused: {first['msg'].replace('Input', 'it', 1)}."
    if key == "correction-round":
        message += " Give a round, counted from 1, or `auto`."
    elif first["type"] == "float_parsing" and "," in value:
        message += " Write a decimal point, not a comma."
    elif KEYS[key].annotation is float and _is_percentage(value, first):
        message += " It is a fraction, not a percentage: write 0.5 for 50%."
    return InputError(message)


def _is_percentage(value: Any, error: Mapping[str, Any]) -> bool:
    broken = error.get("ctx", {})
    is_share = broken.get("le", broken.get("lt", 2)) <= 1
    return str(value).endswith("%") or (is_share and float(value) > 1)
