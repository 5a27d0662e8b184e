"""What runs in the server's processes: `running` leads a check, and the rest calls user code."""
