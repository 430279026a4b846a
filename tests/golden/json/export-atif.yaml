files: [atif/sum/scripted.1.894f4d3c0b1e8539/trajectory.json]
notices: ['Left out 1 of 2 trials, which have no trajectory, or are the oracle''s.']
