"""Plots of a table's own columns. Each first works out a small `Chart`, and is then drawn from that alone."""

MODULES = {
    "areas": ("treemap",),
    "covariances": ("covariance_heatmap", "landscape_plot"),
    "distributions": ("box_plot", "histogram", "quantile_plot"),
    "frequencies": ("pie_chart", "tag_cloud"),
    "glyphs": ("chernoff_faces", "stick_figures"),
    "relations": ("parallel_coordinates", "scatter_plot"),
    "sequences": ("line_plot",),
}
PLOTS = tuple(name for names in MODULES.values() for name in names)
