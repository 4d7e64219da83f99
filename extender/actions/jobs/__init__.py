"""Acts for waiting jobs: starts gangs whole behind kube-scheduler, holds room, and says so."""
