"""The server's read-only live page, with /metrics for Prometheus and /healthz."""

from fed_server.dashboard.listener import Dashboard, serve_dashboard

__all__ = ["Dashboard", "serve_dashboard"]
