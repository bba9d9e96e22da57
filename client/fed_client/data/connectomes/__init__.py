"""Regional time series, or their matrices, as the correlations between regions."""
