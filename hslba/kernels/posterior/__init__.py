"""The log posterior: prior densities, group covariance and whitening."""
