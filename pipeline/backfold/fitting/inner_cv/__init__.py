"""Makes in time the splits that an estimator makes inside its fit."""
