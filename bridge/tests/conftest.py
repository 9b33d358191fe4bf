import tenon.torch  # noqa: F401
