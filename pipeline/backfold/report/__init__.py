"""From a finished run to HTML, figures and summaries."""
