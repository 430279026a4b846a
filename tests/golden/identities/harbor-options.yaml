files:
  separate: [environment/Dockerfile, instruction.md, solution/solve.sh, task.toml, tests/expected.txt, tests/test.sh]
  steps: [environment/Dockerfile, steps/a/instruction.md, steps/a/solution/solve.sh, steps/a/tests/test.sh, steps/b/instruction.md, steps/b/solution/solve.sh, steps/b/tests/test.sh, task.toml]
systems: {noop: 82d20d813e5a6ba69508398fc2d6a00a753304e7ca00ef0e4d6ef1c80db310bd}
tasks:
- {environment_digest: b2ed46c464470fbef9c4a0ff06b9e1eafdbbf20a7b8f24054dd960f12a1af08b, format: harbor, grading_digest: 30b5f38fdf6f23c183f529ac8869e016387c0503631d9802b34c63c6be4243a8, id: separate, sandbox: docker, seen_digest: 364b2a40fe4a991a24853ffbaa95a19e5bc6aa5eda3b3457d279c5b05477fe15, solution_digest: 91cef37b8554d9d9f59d9a9748a4f51947f39649d36299ddbc17fedeca5dcd1f}
- {environment_digest: b2ed46c464470fbef9c4a0ff06b9e1eafdbbf20a7b8f24054dd960f12a1af08b, format: harbor, grading_digest: b957909a7c7a514e3c8d83116891a0901708adec9296aca0aa7cc4a8b2028629, id: steps, sandbox: docker, seen_digest: 01831b3e1d9fc1f716f8462d9272229c7a0face8e7d1da75283ed1233aad393f, solution_digest: 8c2d4144594b85d8d655fa2c093b2d922308e39bc04cc08cb234decb94fa3b02}
trials: [48389e88e30daa33, bffd96bf41e1f1f5]
