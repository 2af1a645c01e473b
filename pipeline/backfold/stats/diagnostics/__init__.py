"""Where the headline's predictions fail: by segment, by the size of the forecast, and by threshold."""
