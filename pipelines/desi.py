"""The constraint on the prior of w0waCDM in desi.toml."""


def early_matter(values):
    """Matter must outweigh dark energy at high redshift."""
    return values["w0"] + values["wa"] < 0


early_matter.vectorized = True
