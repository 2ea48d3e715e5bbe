# A GitHub workflow for a GitOps repository. It needs no cluster and no credentials of one.
# The variable GITOPS_IMAGE names an image that is built from examples/Containerfile.
name: gitops

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  audit:
    runs-on: ubuntu-24.04
    container:
      image: ${{ vars.GITOPS_IMAGE }}
      options: --user root
    steps:
      - uses: actions/checkout@v4
        with:
          # `audit impact` needs the history of the base.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$PWD"
      - run: kubectl-gitops audit --no-cluster
      - if: ${{ !cancelled() }}
        run: kubectl-gitops audit impact --no-cluster --base "origin/$GITHUB_BASE_REF" -o markdown --output-file impact.md
      - if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork }}
        uses: actions/github-script@v7
        with:
          script: |
            const body = require('fs').readFileSync('impact.md', 'utf8');
            await github.rest.issues.createComment({...context.repo, issue_number: context.issue.number, body});
