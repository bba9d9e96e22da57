"""What the coordinator and a site both call a study. Each numbers its studies for itself."""


def short_digest(digest: str) -> str:
    return digest[:8]


def named(name: str, digest: str) -> str:
    return f"{name} (digest {short_digest(digest)})"
