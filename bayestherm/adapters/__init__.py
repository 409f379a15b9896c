"""Models from other frameworks. Each framework is an optional extra, imported on use."""
