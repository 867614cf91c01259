// tag.cypher: the version that a tag names.
MATCH (tag:Skillgraph {key: 'tag:' + $name})
USING INDEX tag:Skillgraph(key)
RETURN tag.target AS number
