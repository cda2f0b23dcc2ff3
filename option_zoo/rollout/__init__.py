"""Running options in an environment: binding, collecting, logs and evaluation. Nothing learns."""
