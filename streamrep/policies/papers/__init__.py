"""The published algorithms that explore in stages. docs/research/papers.md describes each."""
