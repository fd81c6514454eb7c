import pytest

from fedlabelnoise import InputError, RunError
from tests.support import label_rows, lines

pytestmark = pytest.mark.usefixtures("plug_ins")


@pytest.mark.long
@pytest.mark.parametrize("topology", ["star", "ring"])
@pytest.mark.parametrize(
    "options", ["step=0.5,drop=7", " Step = 5e-1, drop=7,", {"step": 0.5, "drop": 7}]
)
def test_a_plug_in_is_found_and_gets_its_typed_options(run, topology, options):
    folder = run(method="counter", options=options, topology=topology).folder
    assert [line["kept"] for line in lines(folder)] == [1433, 1433 - 28, 1433 - 28]
    assert lines(folder)[2]["values"]["3"] == {"visits": 2}
    assert float(label_rows(folder, 0)[0]["score"]) == 0.5 * 3  # two rounds and the closing pass


@pytest.mark.long
def test_another_methods_option_is_accepted_so_that_one_file_compares_methods(run):
    assert run(method="fedavg", options="mu=1,step=2", vote="soft").summary["rounds"] == 3


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("counter", "stepp=1", "Did you mean 'step'"),
        ("counter", "drop=many", "drop=many is refused"),
        ("counter", "step=inf", "finite"),
        ("counter", "step=0,5", "Write `a=1,b=0.5`"),
        ("counter", "step=1,step=2", "twice"),
        ("countre", "", "Did you mean 'counter'"),
        ("broken", "", "No module named 'no_such_module'"),
        ("mismatched", "", "needs features, but its P-model gives only peer_probs"),
    ],
)
def test_a_plug_in_that_cannot_work_is_refused(run, method, options, message):
    with pytest.raises(InputError, match=message):
        run(method=method, options=options)


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("labels", "integers from 0 to 9"),
        ("keep", "booleans"),
        ("score", "finite"),
        ("values", "does not declare 'secret'"),
    ],
)
def test_an_invalid_verdict_says_what_was_expected(run, fault, message):
    with pytest.raises(RunError, match=message):
        run(method="sloppy", options=f"fault={fault}")
