"""The table of conjugate pairs in docs/families.md, from the registry."""

from bayes_est.cli.catalogue import catalogue_markdown
from reports.manual import publish

if __name__ == "__main__":
    publish("families.md", "pairs", catalogue_markdown())
