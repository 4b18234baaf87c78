"""The spec: its schema, how it is read, and the configurations that it stands for."""
