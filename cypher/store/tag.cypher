// tag.cypher: the version that a tag names.
MATCH (tag:Skillgraph {key: 'tag:' + $name})
USING INDEX SEEK tag:Skillgraph(key)
RETURN tag.target AS number
