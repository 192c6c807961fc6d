"""The article's diagrams and plots, as `Figure` and `MultiPanelFigure` elements."""
