"""A new model's scorer, checked against LightGBM before anything rests on its predictions."""

import numpy as np
import pyarrow as pa

from regrow.sampling import sample_rows
from regrow.score.parity import disagreement
from regrow.score.scorer import LightGBMScorer, Scorer

_ROWS = 2000


def trial_rows(scorer: Scorer, columns: pa.Table) -> np.ndarray:
    """Real rows, encoded, to try a back end on."""
    return scorer.recipe.encoder.encode(columns.take(sample_rows(len(columns), _ROWS)))


def verified(scorer: Scorer, columns: pa.Table) -> tuple[Scorer, str | None]:
    """The scorer; or, if the vector kernel disagrees, one that asks LightGBM, and a sentence on the fault."""
    fault = disagreement(scorer.forest, scorer.model_text, trial_rows(scorer, columns))
    return LightGBMScorer(scorer.model_text, scorer.recipe) if fault else scorer, fault
