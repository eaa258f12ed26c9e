"""The hyperparameter search, and the model that it chose."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from regrow.figures import count
from regrow.report.html.blocks import SMALL, card, grid, listing, responsive, sentence, table, titled
from regrow.report.html.markup import joined, tag
from regrow.report.stats.fact_types import Curve, Studies
from regrow.report.svg.axes import Axis
from regrow.report.svg.charts import bars, curves
from regrow.report.svg.plot import Plot
from regrow.report.wording import metric_name, shown
from regrow.score.documents import Evaluation
from regrow.score.training_summary import Trial, best_first

_FEWEST_TRIALS = 4


def training_section(evaluation: Evaluation, trials: Sequence[Trial], studies: Studies | None) -> Markup:
    summary, title = evaluation.learning, loss_title(evaluation)
    rounds, by_trial = _loss_by_round(evaluation), loss_by_trial(evaluation, trials)
    seconds = {stage: round(spent, 1) for stage, spent in summary.seconds_by_stage.items()}
    size = {
        "trees": f"{summary.trees:,}",
        "nodes": f"{summary.nodes:,}",
        "rounds": f"{summary.rounds:,}",
        "rows": f"{summary.rows:,}",
        "blend": len(summary.members) > 1
        and f"{len(summary.members)} members; the hyperparameters shown are those with the most weight",
    }
    params = {name: _value(value) for name, value in summary.params.items()}
    half = (len(params) + 1) // 2
    notes = [note for note in evaluation.notes if note not in summary.notes]
    return joined(
        grid(
            rounds and card("Loss by round", rounds, "The validation loss of the best trial."),
            by_trial and card("Loss by trial", by_trial, _trials_caption(trials)),
            bool(seconds) and card("Seconds by stage", bars(seconds, "Seconds by stage", tone="muted")),
            card(
                "The evaluated model",
                joined(listing(size), (tag("p.note", sentence(note)) for note in notes)),
            ),
            card(
                "Hyperparameters",
                tag(
                    "div.columns",
                    listing(dict(list(params.items())[:half])),
                    listing(dict(list(params.items())[half:])),
                ),
                size="double",
            ),
        ),
        studies
        and titled(
            "Would more rows or other hyperparameters help?",
            f"The chosen hyperparameters, on {studies.rows:,} rows that are split for training and validation.",
            grid(
                card(
                    "Learning curve",
                    _curve(studies.learning, title),
                    "If the validation loss is still falling, more rows should help.",
                ),
                card(
                    "Validation curve",
                    _curve(studies.validation, title),
                    "Where the validation loss rises while the training loss falls, the model overfits.",
                ),
            ),
        ),
        titled(
            "Hyperparameter search",
            f"Each finished trial's {title} against one hyperparameter. The best is in green.",
            grid(_parameter_cards(_comparable(trials)), small=True),
        ),
        len(trials) > 1 and grid(card("The best trials", _trial_table(trials, title), size="whole")),
    )


def loss_title(evaluation: Evaluation) -> str:
    return "1 − " * evaluation.higher_is_better + metric_name(evaluation.metric)


def _loss_by_round(evaluation: Evaluation) -> Markup | None:
    if len(evaluation.learning.loss_by_round) < 2:
        return None
    rounds, losses = zip(*evaluation.learning.loss_by_round, strict=True)
    plot = curves(
        Axis.over(rounds, "round", "count", zero=True), rounds, {"": losses}, loss_title(evaluation)
    )
    return plot.svg("Loss by round")


def loss_by_trial(evaluation: Evaluation, trials: Sequence[Trial]) -> Markup | None:
    done = [(number, trial) for number, trial in enumerate(trials, 1) if trial.loss is not None]
    if len(done) < 2:
        return None
    rows = max(trial.rows for _, trial in done)
    y = _loss_axis([trial for _, trial in done], loss_title(evaluation))
    plot = Plot(Axis.over([1, len(trials)], "trial", "count"), y)
    for number, trial in done:
        tone, name = ("muted", "") if trial.rows == rows else ("blue", "on fewer rows")
        plot.dots([number], [trial.loss], tone, name, tips=[f"Trial {number}: {shown(trial.loss)}"])
    numbers, losses = zip(
        *((number, trial.loss) for number, trial in done if trial.rows == rows), strict=True
    )
    steps = np.repeat([*numbers, len(trials)], 2)[1:-1], np.repeat(np.minimum.accumulate(losses), 2)
    return plot.line(*steps, name="best so far").svg("Loss by trial")


def _curve(curve: Curve, title: str) -> Markup:
    def chart(width: int) -> Markup:
        series = {"validation": curve.validation, "training": curve.training}
        plot = curves(
            Axis.over(curve.values, curve.varied, log=True), curve.values, series, title, width=width
        )
        if curve.chosen is not None:
            plot.rule(x=curve.chosen, name="chosen")
        return plot.svg(f"Loss by {curve.varied}")

    return responsive(chart)


def _trials_caption(trials: Sequence[Trial]) -> str:
    stopped = sum(trial.state != "complete" for trial in trials)
    return count(len(trials), "trial") + (
        f", of which {stopped:,} stopped early, with no loss to show." if stopped else "."
    )


def _comparable(trials: Sequence[Trial]) -> list[Trial]:
    """Best first, at the sample size that has the most trials. Losses at different sizes do not compare."""
    ranked = best_first(trials)
    sizes = [trial.rows for trial in ranked]
    usual = max(dict.fromkeys(sizes), key=sizes.count, default=0)
    return [trial for trial in ranked if trial.rows == usual]


def _loss_axis(trials: Sequence[Trial], title: str = "") -> Axis:
    """A few very bad trials are drawn at the top edge, so that they do not flatten the rest."""
    losses = np.array([trial.loss for trial in trials], float)
    return Axis.over(
        np.minimum(losses, losses.min() + 4 * (np.quantile(losses, 0.75) - losses.min()) or np.inf), title
    )


def _parameter_cards(trials: Sequence[Trial]) -> list[Markup]:
    cards = []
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
        plot = Plot(x, _loss_axis(tried), width=SMALL, height=100)
        plot.dots(values, [trial.loss for trial in tried], "muted", radius=2.5)
        if tried[0] is trials[0]:
            plot.dots(values[:1], [tried[0].loss], tips=[_value(tried[0].params[name])], radius=4.5)
        cards.append(card(name, plot.svg(f"Loss against {name}")))
    return cards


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
    return table(
        [title, "rounds", "rows", "seconds", "origin", "hyperparameters"], rows, numbers=range(4), most=3
    )


def _value(value: object) -> str:
    return shown(value, digits=3) if isinstance(value, float) else str(value).lower()
