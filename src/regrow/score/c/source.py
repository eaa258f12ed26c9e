"""A model as C source: the trees from tl2cgen, with its wrong tests rewritten, behind one safe function.

tl2cgen overlays a "missing" marker on each value, which takes ordinary doubles such as 0.7 + 0.2 + 0.1
for missing ones. Here a missing value is a NaN and there is no marker. The rewritten tests are also far
shorter, which is most of what the compiler's time depends on.
"""

import contextlib
import io
import re
import tempfile
from importlib.resources import files
from pathlib import Path

from regrow.errors import DataError, SpecError
from regrow.score.text import ZERO, Curve, ModelText, link_of, parse_model

NO_TL2CGEN = "tl2cgen is not installed (it has no wheel for Linux on Arm)."

_UNIT_NODES = 2_000  # compilers slow down on longer functions

_TEST = re.compile(r"if \((?: (LIKELY|UNLIKELY)\()?(.*)\) \{")
_TREE = re.compile(r"(?m)^  (?:if .*\n(?:.*\n)*?  \}|result.*)$")
_TOTAL = re.compile(r"result\[\d+\] \+=")
_INPUT = re.compile(r"data\[(\d+)\]")
_THRESHOLD = re.compile(r"fvalue <= \(double\)([^)]+)\)")
_SET_WORD = re.compile(r"tmp >= (\d+) && tmp < \d+ && \(\( \(uint64_t\)(\d+)U")
_PREAMBLE = """\
/* The model's constants. Not for callers: see regrow_model.h. */
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Fast math reorders sums and ignores NaN, so the scores would be wrong."
#endif
#ifdef __GNUC__
#define LIKELY(test) __builtin_expect(test, 1)
#define UNLIKELY(test) __builtin_expect(test, 0)
#define INTERNAL __attribute__((visibility("hidden")))
#else
#define LIKELY(test) (test)
#define UNLIKELY(test) (test)
#define INTERNAL
#endif
INTERNAL int in_set(double value, const char *set, unsigned codes);
"""


def write_source(model_text: str, folder: Path) -> list[Path]:
    """Write the model to `folder` as C99 that needs only libm, and return the files to compile."""
    model = parse_model(model_text)
    if model.linear:
        raise DataError(
            "A model with linear trees cannot be compiled to C. Train it with linear_tree = false."
        )
    units, inputs = _generate(model)
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("regrow_model.h", "regrow_model.c"):
        (folder / name).write_bytes((files(__package__) / name).read_bytes())
    (folder / "trees.h").write_text(_constants(model, inputs, len(units)))
    sources = [folder / f"trees_{position}.c" for position in range(len(units))]
    for position, (path, unit) in enumerate(zip(sources, units, strict=True)):
        includes = "#include <math.h>\n" if "INFINITY" in unit else ""
        signature = f"void trees_{position}(const double *x, double *result)"
        path.write_text(f'{includes}#include "trees.h"\n\n{signature} {{\n  double leaf;{unit}')
    return [*sources, folder / "regrow_model.c"]


def _generate(model: ModelText) -> tuple[list[str], int]:
    """The body of each unit's function, and how many inputs they read."""
    try:
        import tl2cgen
    except ImportError as error:
        raise SpecError(NO_TL2CGEN) from error
    from regrow.score.c.treelite_model import to_treelite

    trees = to_treelite(model)
    count = min(len(model.trees), -(-model.nodes // _UNIT_NODES))
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints its progress
            tl2cgen.generate_c_code(trees, scratch, {"parallel_comp": count})
        paths = sorted(Path(scratch).glob("tu*.c"), key=lambda path: int(path.stem.removeprefix("tu")))
        bodies = [path.read_text().partition("unsigned int tmp;")[2] for path in paths]
    return [_TREE.sub(_added_once, _TEST.sub(_rewritten, body)) for body in bodies], trees.num_feature


def _added_once(match: re.Match[str]) -> str:
    """One addition for the tree, in place of one in each leaf."""
    total = _TOTAL.findall(match[0])[0]
    return f"{match[0].replace(total, 'leaf =')}\n  {total} leaf;"


def _rewritten(match: re.Match[str]) -> str:
    hint, test = match[1] or "", match[2]
    if test.strip("() ") == "0":  # an empty set of categories
        return "if (0) {"
    value = f"x[{_INPUT.findall(test)[0]}]"
    if "tmp" in test:
        members = sum(int(word) << int(first) for first, word in _SET_WORD.findall(test))
        table = members.to_bytes((members.bit_length() + 7) // 8, "little")
        literal = "".join(f"\\{byte:o}" for byte in table)
        test = f'in_set({value}, "{literal}", {members.bit_length()})'
    else:
        if found := _THRESHOLD.search(test):
            threshold = repr(float(found[1]))  # never an integer constant, which may overflow
        else:  # tl2cgen folds a comparison with an infinity into (0) or (1)
            threshold = {"0": "-INFINITY", "1": "INFINITY"}[re.findall(r"\(([01])\)", test)[0]]
        missing_left = "||" in test
        test = f"!({value} > {threshold})" if missing_left else f"{value} <= {threshold}"
    return f"if ({hint}({test})) {{" if hint else f"if ({test}) {{"


def _constants(model: ModelText, inputs: int, units: int) -> str:
    link = link_of(model)
    names = [f"trees_{position}" for position in range(units)]
    constants = {
        "FEATURES": model.features,
        "INPUTS": inputs,
        "OUTPUTS": model.outputs,
        "ZERO": ZERO,
        **{curve.name: curve.value for curve in Curve},
        "CURVE": link.curve.name,
        "SLOPE": link.slope,
        "DIVISOR": len(model.trees) // model.outputs if link.averaged else 1,
        "UNITS": ", \\\n  ".join(names),
    }
    return "".join(
        [
            _PREAMBLE,
            *(f"INTERNAL void {name}(const double *x, double *result);\n" for name in names),
            *(f"#define {name} {value}\n" for name, value in constants.items()),
        ]
    )
