"""Tables and pictures of what a model does and how far to trust it."""

from ._errors import error_report, skill_horizon, wavenumber_report
from ._field_plots import animate_forecast, plot_forecasts, plot_modes, plot_profiles, plot_vectors
from ._gaps import gap_report
from ._parts import forecast_parts
from ._pydmd import compare_with_pydmd
from ._ranks import rank_histogram
from ._spectrum import modes, spectrum
from ._statistics import statistics
from ._statistics_plots import plot_probe, plot_spectra, plot_stresses
from ._table_plots import plot_eigenvalues, plot_errors, plot_losses, plot_ranks, plot_search

__all__ = [
    "animate_forecast",
    "compare_with_pydmd",
    "error_report",
    "forecast_parts",
    "gap_report",
    "modes",
    "plot_eigenvalues",
    "plot_errors",
    "plot_forecasts",
    "plot_losses",
    "plot_modes",
    "plot_probe",
    "plot_profiles",
    "plot_ranks",
    "plot_search",
    "plot_spectra",
    "plot_stresses",
    "plot_vectors",
    "rank_histogram",
    "skill_horizon",
    "spectrum",
    "statistics",
    "wavenumber_report",
]
