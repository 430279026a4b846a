files:
  quiz/: [quiz.csv]
systems: {noop: 82d20d813e5a6ba69508398fc2d6a00a753304e7ca00ef0e4d6ef1c80db310bd}
tasks:
- {format: questions, grading_digest: 953c648d664ce20889c100d117d013aabf5a6205a7bd975e8c085441928080e7, id: quiz/0c23d86b13, sandbox: local, seen_digest: 2c27f693e90f014f7f65146eff43f20166ce17d6404e4f6f5214a8c1592860fc, solution_digest: dc7dbb5839073680ee51c833a50c23dd6b0dee63f4defc758b895002d7cee704}
- {format: questions, grading_digest: e4c74aed06db6545725e9bc6a0db7a623a994e77dd85a1aa32f68eb544bf0768, id: quiz/5a7d90bd68, sandbox: local, seen_digest: c6cd280112ba5dfcf9707a4ebcdbb9d8ef4f17722572a55c4d229e608dcab0a4, solution_digest: dd40a6b840c9ea91c42cb5bf5154db9c0b29743cbd22003cd8190a4dfb2c01ea}
trials: [d33b5104f20c1553, 6b6c93269c9c11b4, fce6564a62496a08, f011bb4dff257708]
