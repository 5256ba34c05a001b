root: README
subtrees:
  - caption: Learn from a table
    entries:
      - file: docs/predict
      - file: docs/learner
      - file: docs/selection
      - file: docs/tables
  - caption: Run experiments
    entries:
      - file: docs/toolbox
      - file: docs/evolve
      - file: docs/fitness
      - file: docs/compare
      - file: docs/study
      - file: docs/plots
      - file: docs/thesis
  - caption: Run a long job
    entries:
      - file: docs/resuming
      - file: docs/parallel
      - file: docs/gpu
  - caption: Put a table into words
    entries:
      - file: docs/summaries
      - file: docs/summaries-given
      - file: docs/summaries-query
      - file: docs/summaries-results
      - file: docs/summaries-vocabulary
      - file: docs/summaries-wording
      - file: docs/summaries-workbench
  - caption: Notebooks
    entries:
      - glob: notebooks/*
  - caption: How it works
    entries:
      - file: docs/methods/metric
      - file: docs/methods/committee
      - file: docs/methods/fitness
      - file: docs/methods/statistics
      - file: docs/methods/selection
      - file: docs/summaries-search
      - file: docs/architecture
      - file: docs/measurements/index
        entries:
          - glob: docs/measurements/*
  - caption: Reference
    entries:
      - file: docs/command-line
      - file: docs/api
        entries:
          - glob: docs/api/*
      - file: docs/reading
      - file: docs/formats
      - file: docs/glossary
      - file: CHANGELOG
