//! Starts the workers of a run on Kubernetes.
