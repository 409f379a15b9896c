"""bayestherm as a sampler inside other frameworks. Only its framework imports each module."""
