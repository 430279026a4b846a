files:
  separate: [environment/Dockerfile, instruction.md, solution/solve.sh, task.toml, tests/expected.txt, tests/test.sh]
  steps: [environment/Dockerfile, steps/a/instruction.md, steps/a/solution/solve.sh, steps/a/tests/test.sh, steps/b/instruction.md, steps/b/solution/solve.sh, steps/b/tests/test.sh, task.toml]
systems: {noop: 82d20d813e5a6ba69508398fc2d6a00a753304e7ca00ef0e4d6ef1c80db310bd}
tasks:
- {environment_digest: 85844d813c912914c4703f00e1103bcfd50507ffc3e47e1f842e9d35d8ba4eea, format: harbor, grading_digest: 04625d63999b1e26e66521d0edc1e277247cbf1a4214314d294713bf28143473, id: separate, sandbox: docker, seen_digest: 364b2a40fe4a991a24853ffbaa95a19e5bc6aa5eda3b3457d279c5b05477fe15, solution_digest: 91cef37b8554d9d9f59d9a9748a4f51947f39649d36299ddbc17fedeca5dcd1f}
- {environment_digest: 85844d813c912914c4703f00e1103bcfd50507ffc3e47e1f842e9d35d8ba4eea, format: harbor, grading_digest: 90e69b3e8fbf992af13ef4ccdce79f04c97f8aa16ef8fa05716e8d6e0850d1ba, id: steps, sandbox: docker, seen_digest: 1725f735c0f822527e76ae1a84bcfdd0cdaae53912377db138972708a8c837fd, solution_digest: 8c2d4144594b85d8d655fa2c093b2d922308e39bc04cc08cb234decb94fa3b02}
trials: [2d41d0a0b603f67b, 740a1bb6db5bcfc1]
