"""One look for every figure. The colours are Okabe and Ito's, safe for colour-blind readers."""

import warnings

import seaborn as sns

CLEAN, CONTROL, ATTACKED, PLAIN = "#555555", "#0072B2", "#D55E00", "#009E73"


def set_theme() -> None:
    """Give figures the book's look, at a size whose text a phone can show. `start_run` calls it."""
    warnings.filterwarnings("ignore", "The figure layout has changed")  # a grid sets its own
    sns.set_theme(
        style="whitegrid",
        color_codes=False,
        palette=[ATTACKED, CONTROL, PLAIN, "#CC79A7", "#E69F00", "#56B4E9", CLEAN],
        rc={
            "figure.figsize": (5.2, 3.3),
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "grid.color": "#e8e8e8",
            "legend.frameon": False,
            "text.parse_math": False,  # a dollar sign in users' text is a dollar sign
        },
    )
