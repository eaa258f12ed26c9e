"""The hyperparameter search, and the model that it chose."""

from collections.abc import Sequence
from itertools import batched, groupby

import numpy as np
from markupsafe import Markup

from regrow.figures import count
from regrow.report.html.blocks import card, grid, listing, sentence, table, titled
from regrow.report.html.markup import joined, tag
from regrow.report.stats.fact_types import Curve, Studies
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import bars, curves, gallery
from regrow.report.svg.plot import Plot
from regrow.report.wording import loss_title, shown
from regrow.score.documents import Evaluation, Trial, best_first

_FEWEST_TRIALS = 4


def training_section(evaluation: Evaluation, trials: Sequence[Trial], studies: Studies | None) -> Markup:
    summary, title = evaluation.learning, loss_title(evaluation)
    seconds = {stage: round(spent, 1) for stage, spent in summary.seconds_by_stage.items()}
    size = {
        "trees": f"{summary.trees:,}",
        "nodes": f"{summary.nodes:,}",
        "rounds": f"{summary.rounds:,}",
        "rows": f"{summary.rows:,}",
        "blend": len(summary.members) > 1
        and f"{len(summary.members)} members; the hyperparameters shown are those with the most weight",
    }
    notes = (tag("p.note", sentence(note)) for note in evaluation.notes if note not in summary.notes)
    params = [(name, _value(value)) for name, value in summary.params.items()]
    halves = (listing(dict(half)) for half in batched(params, (len(params) + 1) // 2, strict=False))
    search = f"Each finished trial's {title} against one hyperparameter. The best is in green."
    return joined(
        grid(
            card("Loss by round", _loss_by_round(evaluation), "The validation loss of the best trial."),
            card("Loss by trial", loss_by_trial(evaluation, trials), _trials_caption(trials)),
            card("Seconds by stage", seconds and bars(seconds, "Seconds by stage", tone="muted")),
            card("The evaluated model", joined(listing(size), notes)),
            card("Hyperparameters", tag("div.columns", halves), size="double"),
        ),
        studies and _studies(studies, title),
        gallery("Hyperparameter search", search, _parameter_plots(_comparable(trials))),
        len(trials) > 1 and grid(card("The best trials", _trial_table(trials, title), size="whole")),
    )


def _loss_by_round(evaluation: Evaluation) -> Plot | None:
    if len(evaluation.learning.loss_by_round) < 2:
        return None
    rounds, losses = zip(*evaluation.learning.loss_by_round, strict=True)
    x = Axis.over(rounds, "round", "count", zero=True)
    return curves("Loss by round", x, rounds, {"": losses}, loss_title(evaluation))


def loss_by_trial(evaluation: Evaluation, trials: Sequence[Trial]) -> Plot | None:
    done = [(number, trial) for number, trial in enumerate(trials, 1) if trial.loss is not None]
    if len(done) < 2:
        return None
    rows = max(trial.rows for _, trial in done)
    y = _loss_axis([trial for _, trial in done], loss_title(evaluation))
    plot = Plot("Loss by trial", Axis.over([1, len(trials)], "trial", "count"), y)
    for number, trial in done:
        tone, name = ("muted", "") if trial.rows == rows else ("blue", "on fewer rows")
        plot.dots([number], [trial.loss], tone, name, tips=[f"Trial {number}: {shown(trial.loss)}"])
    numbers, losses = np.array([(number, trial.loss) for number, trial in done if trial.rows == rows]).T
    steps = np.repeat([*numbers, len(trials)], 2)[1:-1], np.repeat(np.minimum.accumulate(losses), 2)
    return plot.line(*steps, name="best so far")


def _studies(studies: Studies, loss: str) -> Markup:
    def chart(title: str, curve: Curve, caption: str) -> Markup:
        x = Axis.over(curve.values, curve.varied, log=True)
        series = {"validation": curve.validation, "training": curve.training}
        plot = curves(f"Loss by {curve.varied}", x, curve.values, series, loss)
        return card(title, plot.rule(x=curve.chosen, name="chosen").responsive(), caption)

    more_rows = "If the validation loss is still falling, more rows should help."
    overfits = "Where the validation loss rises while the training loss falls, the model overfits."
    return titled(
        "Would more rows or other hyperparameters help?",
        f"The chosen hyperparameters, on {studies.rows:,} rows that are split for training and validation.",
        grid(
            chart("Learning curve", studies.learning, more_rows),
            chart("Validation curve", studies.validation, overfits),
        ),
    )


def _trials_caption(trials: Sequence[Trial]) -> str:
    stopped = sum(trial.state != "complete" for trial in trials)
    ending = f", of which {stopped:,} stopped early, with no loss to show." if stopped else "."
    return count(len(trials), "trial") + ending


def _comparable(trials: Sequence[Trial]) -> list[Trial]:
    """Best first, at the sample size that has the most trials. Losses at different sizes do not compare."""
    by_size = groupby(best_first(trials), lambda trial: trial.rows)
    return max((list(same_size) for _, same_size in by_size), key=len, default=[])


def _loss_axis(trials: Sequence[Trial], title: str = "") -> Axis:
    """A few very bad trials are drawn at the top edge, so that they do not flatten the rest."""
    losses = np.array([trial.loss for trial in trials], float)
    top = losses.min() + 4 * (np.quantile(losses, 0.75) - losses.min())
    return Axis.over(np.minimum(losses, top or np.inf), title)


def _parameter_plots(trials: Sequence[Trial]) -> dict[str, Plot]:
    plots = {}
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        tried = [trial for trial in trials if name in trial.params]
        values = [trial.params[name] for trial in tried]
        labels = sorted({_value(value) for value in values})
        if len(tried) < _FEWEST_TRIALS or len(labels) < 2:
            continue
        if all(type(value) in (int, float) for value in values):
            x = Axis.over(values, log=max(values) > 8 * min(values))
        else:
            x, values = Axis.of(labels), [labels.index(_value(value)) for value in values]
        plot = plots[name] = Plot(f"Loss against {name}", x, _loss_axis(tried), height=100)
        plot.dots(values, [trial.loss for trial in tried], "muted", radius=2.5)
        if tried[0] is trials[0]:
            plot.dots(values[:1], [tried[0].loss], tips=[_value(tried[0].params[name])], radius=4.5)
    return plots


def _trial_table(trials: Sequence[Trial], title: str) -> Markup:
    rows = [
        (
            shown(trial.loss, digits=5),
            f"{trial.rounds:,}",
            f"{trial.rows:,}",
            shown(trial.seconds, digits=2),
            trial.origin,
            tag("span.note", ", ".join(f"{name} {_value(value)}" for name, value in trial.params.items())),
        )
        for trial in best_first(trials)[:20]
    ]
    header = [title, "rounds", "rows", "seconds", "origin", "hyperparameters"]
    return table(header, rows, numbers=range(4), most=3)


def _value(value: object) -> str:
    return shown(value, digits=3) if isinstance(value, float) else str(value).lower()
