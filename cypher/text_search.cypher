// text_search.cypher: the units that best match some words, by the full-text index.
// $text  plain words; Lucene's operators have no effect
// $limit = 10  the most rows
WITH reduce(
  words = toLower(trim($text)), sign IN split('\\ + - & | ! ( ) { } [ ] ^ " ~ * ? : /', ' ') |
  replace(words, sign, '\\' + sign)
) AS words
WHERE words <> ''
CALL db.index.fulltext.queryNodes('skillgraph_text', words) YIELD node AS unit, score
WHERE unit:Unit
// The index gives the best first, so no other match need be read.
WITH unit, score LIMIT $limit
RETURN unit.id AS id, unit.title AS title, score
ORDER BY score DESC, id
LIMIT $limit
