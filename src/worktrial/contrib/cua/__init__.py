"""The `cua` provider: machines that run cua-computer-server, as ALE's images do."""
