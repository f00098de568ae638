"""One reader per graph file format. Each reads a construct, or names it in a warning or an error."""

EXPORT_HINT = "Export its nodes and edges as CSV, to fit those."
MIXED_DIRECTIONS = "it has both directed and undirected edges"
