def release_caches() -> None:
    pass
