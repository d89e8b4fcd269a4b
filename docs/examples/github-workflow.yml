# Copy this to .github/workflows/goldseam.yml in the repository that holds the project.
# It expects a requirements.txt there that installs Goldseam, with the extras that the project needs.
name: goldseam

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  GOLDSEAM_PROJECT: . # the folder of goldseam.yml
  # The variables that `lake`, `state` and `storage_options` use must be set for `validate` too. It connects to
  # nothing, so give them placeholders here, and their real values in the deploy step alone.
  STATE_URL: postgresql://placeholder/goldseam

jobs:
  validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.12", cache: pip }
      - run: pip install -r requirements.txt
      - run: goldseam validate --strict
      - run: goldseam test

  deploy:
    if: github.event_name == 'push'
    needs: validate
    runs-on: ubuntu-latest
    environment: production
    concurrency: { group: goldseam-deploy, cancel-in-progress: false }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.12", cache: pip }
      - run: pip install -r requirements.txt
      - run: goldseam deploy # add `--smoke LOAD.entity` where the runner can reach that source
        env:
          # For `config_store: s3://…`.
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          AWS_REGION: ${{ vars.AWS_REGION }}
          STATE_URL: ${{ secrets.STATE_URL }}
          # One line for each variable under `channels:`. They are checked, and never published.
          PD_KEY: ${{ secrets.PD_KEY }}
