"""The fifth question: how good is the model?"""

import numpy as np

from fedlabelnoise.core.arrays import Floats, Ints
from fedlabelnoise.core.target import log_loss
from fedlabelnoise.data.spelling import shown
from fedlabelnoise.evaluation.importance import COLUMNS, importances, samples_wanted
from fedlabelnoise.evaluation.intervals import Estimate, wilson
from fedlabelnoise.evaluation.points import at_most
from fedlabelnoise.evaluation.probabilities import Reliability, calibration_error
from fedlabelnoise.evaluation.together import LEAST_FOR_AUC, steady_auc
from fedlabelnoise.results.report.owner.blocks import (
    Bar,
    Calibration,
    Cell,
    Confusion,
    Heading,
    Note,
    Paragraph,
    Part,
    Section,
    Table,
    counted,
    listed,
    sentences,
    share_bar,
    share_with_interval,
)
from fedlabelnoise.results.report.owner.subject import Subject
from fedlabelnoise.results.report.owner.together import together

ROWS = 12
CLASSES = 12
"""In the confusion matrix. The others are added up."""
_NOTICEABLE_GAP = 0.03
_NOTICEABLE_LOSS = 0.002
_FIGURES = {
    "macro_f1": ("macro-F1", ".3f"),
    "absolute_error": ("mean absolute error", ",.5g"),
    "within_range": ("share of labels within their 90% range", ".0%"),
}
_NO_TEST_SET = Part(
    "There is no test set, so the model was not measured.",
    [
        Paragraph(
            "To measure it, give a test set, or set validation=0.2 to hold a fifth of the samples "
            "out."
        )
    ],
)


def model(subject: Subject) -> Section:
    test, probs = subject.dataset.test, subject.outcome.test_probs
    if test is None:
        parts = [_NO_TEST_SET]
    elif probs is None:
        parts = [Part("The model's outputs overflow, so it cannot be used. Try a lower lr.")]
    elif not subject.classes:
        parts = [_without_classes(subject, probs, test.y)]
    else:
        rows, measures = subject.tested, (_overall, _calibration, _confusion)
        parts = [measure(subject, probs[rows], test.y[rows]) for measure in measures]
        parts.append(_by_client(subject, probs, test.y))
    if subject.classes:
        parts.append(together(subject))
    parts.append(_columns(subject))
    return Section(
        "How good is the model?",
        sentences(*(part.answer for part in parts)),
        [block for part in parts for block in part.blocks],
    )


def _without_classes(subject: Subject, outputs: Floats, labels: Ints) -> Part:
    """Give the target's own figures, over all test samples and over each client's."""
    target, names = subject.dataset.task.target, subject.federation.names

    def figures(rows: Ints) -> dict[str, Cell]:
        measured = target.measure(outputs[rows], labels[rows]).items()
        return {_FIGURES[name][0]: format(value, _FIGURES[name][1]) for name, value in measured}

    said = " and ".join(f"its {name} is {value}" for name, value in figures(subject.tested).items())
    answer = f"On {counted(len(subject.tested), 'test sample')}, {said}."
    largest = sorted((subject.test_rows or {}).items(), key=lambda each: -len(each[1]))[:ROWS]
    rows: list[dict[str, Cell]] = [
        {"Client": names[client], "Test samples": f"{len(own):,}"}
        | {name[0].upper() + name[1:]: value for name, value in figures(own).items()}
        for client, own in largest
    ]
    return Part(answer, [Heading("The largest clients' test samples"), Table(rows)] if rows else [])


def _overall(subject: Subject, probs: Floats, labels: Ints) -> Part:
    right, auc = int((probs.argmax(axis=1) == labels).sum()), Estimate.of_auc(probs, labels)
    with_auc = f", with an AUC of {auc.value:.3f}" if auc else ""
    is_part = subject.dataset.test and len(labels) < len(subject.dataset.test.y)
    kind = "unseen test sample" if is_part else "test sample"
    answer = f"It gets {right / len(labels):.1%} of {counted(len(labels), kind)} right"
    commonest = np.bincount(subject.federation.given).argmax()
    text = (
        f"Its accuracy is {share_with_interval(right, len(labels))}. Always answering "
        f"{shown(subject.classes[commonest])} would get {np.mean(labels == commonest):.1%}."
    )
    if auc:
        low, high = np.clip(auc.interval, 0, 1)
        text += (
            f" The AUC, {auc.value:.3f} ({low:.3f} to {high:.3f}), is the chance that it rates a "
            "class higher for a sample of that class than for another sample. Guessing gives 0.5."
        )
    return Part(f"{answer}{with_auc}.", [Paragraph(text)])


def _calibration(subject: Subject, probs: Floats, labels: Ints) -> Part:
    bins, confidence = Reliability.of(probs, labels), float(probs.max(axis=1).mean())
    right = int((probs.argmax(axis=1) == labels).sum())
    low, high = wilson(right, len(labels))
    gap, verdict, answer = confidence - right / len(labels), "On average that fits.", ""
    if abs(gap) >= _NOTICEABLE_GAP and not low <= confidence <= high:
        side = "more" if gap > 0 else "less"
        verdict = answer = f"It is {100 * abs(gap):.0f} points {side} confident than it should be."
    text = (
        f"It is {confidence:.0%} sure of its answers on average, and {right / len(labels):.0%} of "
        f"them are right. {verdict} Among answers of like confidence the gap averages "
        f"{100 * calibration_error(probs, labels):.1f} points, which is its calibration "
        f"error. Its log loss is {log_loss(probs, labels):.3f}."
    )
    points = [
        (float(sure), float(share), *wilson(share * samples, int(samples)))
        for samples, sure, share in zip(bins.samples, bins.confidence, bins.accuracy, strict=True)
    ]
    note = "Dots on the diagonal mean that its probabilities hold. Lines span 95% intervals."
    return Part(answer, [Heading("Calibration"), Paragraph(text), Calibration(points), Note(note)])


def _confusion(subject: Subject, probs: Floats, labels: Ints) -> Part:
    names, predicted = subject.classes, probs.argmax(axis=1)
    wrong, text = predicted != labels, "It makes no mistake on the test set."
    if wrong.any():
        pairs, sizes = np.unique(labels[wrong] * len(names) + predicted[wrong], return_counts=True)
        label, taken_for = divmod(int(pairs[sizes.argmax()]), len(names))
        text = (
            f"Most often it takes {shown(names[label])} for {shown(names[taken_for])}: "
            f"{sizes.max():,} of its {counted(int(wrong.sum()), 'mistake')}."
        )
    mistakes = np.bincount(np.append(labels[wrong], predicted[wrong]), minlength=len(names))
    chosen = np.sort(np.argsort(-mistakes, kind="stable")[:CLASSES])
    heads, place = [names[k] for k in chosen], np.full(len(names), len(chosen))
    place[chosen] = np.arange(len(chosen))
    if len(names) > CLASSES:
        heads.append(f"({len(names) - CLASSES:,} more)")
        text += f" These are the {CLASSES} classes in the most mistakes."
    counts = np.zeros((len(heads), len(heads)), int)
    np.add.at(counts, (place[labels], place[predicted]), 1)
    matrix = Confusion(heads, counts.tolist())
    return Part("", [Heading("Confusion matrix"), Paragraph(text), matrix])


def _by_client(subject: Subject, probs: Floats, labels: Ints) -> Part:
    heading, names = Heading("Each client's test samples"), subject.federation.names
    if len(subject.clients) < 2 or not subject.clients_are_real:
        return Part("")
    if (tested := subject.test_rows) is None:
        return Part("", [heading, Paragraph("The test set does not say whose they are.")])
    is_right = probs.argmax(axis=1) == labels
    right = {client: int(is_right[rows].sum()) for client, rows in tested.items()}
    # By the interval's upper end, as one miss of one sample does not make a client the worst.
    worst = sorted(tested, key=lambda client: wilson(right[client], len(tested[client]))[1])[:ROWS]
    worst.sort(key=lambda client: right[client] / len(tested[client]))
    rows: list[dict[str, Cell]] = []
    for client in worst:
        own = tested[client]
        auc = steady_auc(probs[own], labels[own])
        row: dict[str, Cell] = {"Client": names[client], "Test samples": f"{len(own):,}"}
        row["Accuracy"] = share_bar(right[client], len(own))
        rows.append(row | ({"AUC": f"{auc.value:.3f}"} if auc else {}))
    last = worst[0]
    answer = (
        f"It does worst for {shown(names[last])}, with {right[last]:,} of "
        f"{len(tested[last]):,} right."
    )
    note = sentences(
        f"Lines span 95% intervals. An AUC needs {LEAST_FOR_AUC} samples of each of two classes.",
        f"These are the {ROWS} of {len(tested):,} that are most surely low." * (len(tested) > ROWS),
    )
    shares = {right[client] / len(own) for client, own in tested.items()}
    return Part(answer if len(shares) > 1 else "", [heading, Table(rows), Note(note)])


def _columns(subject: Subject) -> Part:
    columns, dataset = subject.inputs_by_column, subject.dataset
    if len(columns) < 2 or (dataset.test and subject.outcome.test_probs is None):
        return Part("")
    samples = dataset.test or dataset.train
    labels, rng = (
        dataset.test.y if dataset.test else subject.federation.given,
        subject.rng("columns"),
    )
    wanted = samples_wanted(len(columns), dataset.task.width, dataset.task.classes)
    rows = at_most(wanted, subject.tested if dataset.test else np.arange(len(labels)), rng)
    x, texts = samples.x[rows], None if samples.texts is None else samples.texts[rows]
    text_column = dataset.task.schema.text_column if dataset.task.schema else None
    target = dataset.task.target
    ranked = importances(
        subject.outcome.probs, x, labels[rows], target, columns, rng, texts, text_column
    )
    table: list[dict[str, Cell]] = []
    for each in ranked[:ROWS]:
        rise = Bar(max(0, each.loss), f"{each.loss:z.3f}")
        table.append({"Column": each.column, "Loss rises by": rise})
        if subject.classes:
            table[-1]["Predictions that change"] = f"{each.changed:.1%}"
    least = max(_NOTICEABLE_LOSS, ranked[0].loss / 10)
    first = [shown(each.column) for each in ranked[:3] if each.loss >= least]
    answer = f"It relies most on {listed(first)}." if first else "No single column matters to it."
    note = sentences(
        f"Each column in turn was shuffled among {len(rows):,} "
        f"{'test' if dataset.test else 'training'} samples.",
        f"The loss is {target.loss_name}.",
        f"Of the {len(columns):,} columns, the {COLUMNS} that differ most between the labels were "
        "tried." * (len(columns) > COLUMNS),
        "Columns that say the same cover for each other, and none of this shows a cause.",
    )
    return Part(answer, [Heading("Which columns matter"), Table(table), Note(note)])
