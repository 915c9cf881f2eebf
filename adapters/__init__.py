"""One short module for each harness, and the proxy. Each needs its extra; see docs/your-agent.md."""
