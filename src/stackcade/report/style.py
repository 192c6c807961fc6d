"""The shared figure style, and the display name, colour and marker of each method."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any
from zlib import crc32

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Colour-blind-safe: Okabe and Ito's palette for the ELMs, and Paul Tol's for the SVMs.
METHOD_STYLES = {
    "relm-100": ("R-ELM-100", "#56B4E9"),
    "relm-3000": ("R-ELM-3000", "#CC79A7"),
    "dsn": ("DSN", "#0072B2"),
    "fdsn": ("FDSN", "#D55E00"),
    "selm": ("S-ELM", "#009E73"),
    "aeselm": ("AE-S-ELM", "#E69F00"),
    "svc": ("Isolated SVM", "#332288"),
    "cascade-one-pass": ("Cascade, one pass", "#33BBEE"),
    "cascade-converged": ("Cascade, converged", "#999933"),
    "cascade-knn": ("Cascade-KNN", "#CC3311"),
    "knn": ("KNN", "#777777"),
    "cell-svc": ("CellSVC", "#009988"),
    "stream-fdsn": ("FDSN", "#D55E00"),
    "stream-fdsn-forgetting": ("FDSN, forgetting", "#E69F00"),
    "stream-relm": ("R-ELM-500", "#0072B2"),
    "stream-relm-forgetting": ("R-ELM-500, forgetting", "#56B4E9"),
    "stream-sgd": ("SGDClassifier", "#777777"),
    "stream-mlp": ("MLPClassifier", "#009E73"),
}
MARKERS = "osD^vP"
FOREGROUND_COLOR = "#1c1c1c"
VARIANT_COLORS = ("#0072B2", "#E69F00")
PANEL_WIDTH_INCHES = 4.0  # Two panels span the article's text width, and one a phone's screen.
PALETTE = list(dict.fromkeys(color for _, color in METHOD_STYLES.values()))
DISPLAY_NAMES = {method: name for method, (name, _) in METHOD_STYLES.items()} | {
    "fdsn-scaled": "FDSN, weights ÷ √d",
    "fdsn-default": "FDSN, our default",
    "relm-100-scaled": "R-ELM-100, weights ÷ √d",
    "relm-100-default": "R-ELM-100, our default",
    "record-svc": "Exact SVM",
    "record-cell-svc": "CellSVC",
    "sharded-svc": "Distributed SVM",
    "covertype-record": "Binary Covertype",
    "relm-3000-own-c": "R-ELM-3000, own C",
    "relm-equal-size": "R-ELM of FDSN's size",
    "relm-equal-size-own-c": "R-ELM of FDSN's size, own C",
    "pca-10-svc": "Isolated SVM, 10 components",
    "pca-20-svc": "Isolated SVM, 20 components",
    "pca-10-cascade-knn": "Cascade-KNN, 10 components",
    "pca-20-cascade-knn": "Cascade-KNN, 20 components",
    "steady": "Shuffled",
    "drifting": "Drifting",
    "iris": "Iris",
    "mnist": "MNIST",
    "mnist-binary": "MNIST, binarized",
    "satimage": "SatImage",
    "satimage-binary": "SatImage, binarized",
    "satimage-repeated": "SatImage, features repeated",
    "segment": "Segment",
    "segment-distinct": "Segment, no repeated rows",
    "usps": "USPS",
    "usps-blurred": "USPS, smoothed",
    "vowel": "Vowel",
    "wine": "Wine",
    "covertype": "54 features in [0, 1]",
    "covertype-inferred": "10 standardized features",
    "covertype-raw": "54 unscaled features",
    "covertype-zscores": "54 standardized features",
}


def get_display_name(key: object) -> str:
    """Return the display name of `key`: a method, a data set or a sample size."""
    if isinstance(key, Integral):
        return f"{key:,}"
    untuned_key = str(key).removeprefix("tuned-")
    return (
        DISPLAY_NAMES[untuned_key] + (", tuned" if untuned_key != key else "")
        if untuned_key in DISPLAY_NAMES
        else str(key)
    )


def get_method_color(method: str) -> str:
    """Return the colour of `method`.

    A method without an assigned colour gets one from the palette, by a hash of its name.
    """
    if method in METHOD_STYLES:
        return METHOD_STYLES[method][1]
    return PALETTE[crc32(method.encode()) % len(PALETTE)]


def get_method_marker(method: str) -> str:
    """Return the marker paired with the colour of `method`, to distinguish lines in greyscale."""
    return MARKERS[PALETTE.index(get_method_color(method)) % len(MARKERS)]


def create_axes(xlabel: str, ylabel: str, size: tuple[float, float] = (5.2, 3.9)) -> Axes:
    """Create axes on a new figure of `size` inches. The default size is legible on a phone."""
    axes = Figure(figsize=size, layout="constrained").add_subplot(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)
    return axes


def create_titled_axes(title: str, xlabel: str, ylabel: str, height: float = 2.8) -> Axes:
    """Create the axes for one panel of a `MultiPanelFigure`, `height` inches tall."""
    axes = create_axes(xlabel, ylabel, (PANEL_WIDTH_INCHES, height))
    axes.figure.suptitle(title, x=0.012, ha="left", weight="bold", size=10)
    axes.tick_params(labelsize=9)
    return axes


def add_compact_legend(axes: Axes, location: Any = "best", column_count: int = 1) -> None:
    """Add a small legend at a Matplotlib `location`, or under the axes if it is "below"."""
    style: dict[str, Any] = {"ncols": column_count, "frameon": False, "fontsize": 8.5}
    style |= {"handletextpad": 0.4, "columnspacing": 1.0, "labelspacing": 0.3}
    if not axes.get_legend_handles_labels()[0]:
        return
    if location == "below":
        axes.figure.legend(loc="outside lower center", **style)
    else:
        axes.legend(loc=location, **style)


def synchronize_y_limits(panels: Sequence[Axes]) -> None:
    """Set the y limits of all `panels` to the union of their ranges."""
    lower_limits, upper_limits = zip(*(axes.get_ylim() for axes in panels), strict=True)
    for axes in panels:
        axes.set_ylim(min(lower_limits), max(upper_limits))


def add_top_legend(axes: Axes, column_count: int = 2) -> None:
    """Add a legend above `axes`, where it cannot cover data."""
    axes.figure.legend(loc="outside upper center", ncols=column_count, frameon=False, fontsize=9)


def save_figure(axes: Axes, path_stem: Path) -> bytes:
    """Save the figure of `axes` as `path_stem`.svg and `path_stem`.pdf, and return the SVG."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    # A fixed hash salt and no timestamps make the files reproducible byte for byte.
    with mpl.rc_context({"svg.hashsalt": "stackcade", "pdf.fonttype": 42}):
        figure.savefig(f"{path_stem}.svg", metadata={"Date": None})
        figure.set_layout_engine("none")  # The first save has already computed the layout.
        figure.savefig(f"{path_stem}.pdf", metadata={"CreationDate": None})
    return Path(f"{path_stem}.svg").read_bytes()
