"""Which proxy a request goes through."""

import urllib.request
from urllib.parse import urlsplit


def proxy_for(url: str, *, use_all_proxy: bool = True) -> str | None:
    """Return the proxy that the environment or the system names for a URL, or None for a direct connection."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or (proxies.get("all") if use_all_proxy else None)
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
