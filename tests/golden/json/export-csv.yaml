files: [trials.csv]
notices: []
