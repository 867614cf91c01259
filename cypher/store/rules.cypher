// rules.cypher: the verifier rules at a version.
MATCH (rule:Skillgraph:VerifierRule)
USING SCAN rule:VerifierRule
WHERE rule.since <= $at AND (rule.until IS NULL OR rule.until > $at)
RETURN rule.id AS id, rule.unit AS unit, rule.action AS action, rule.when AS words, rule.reason AS reason
ORDER BY rule.since, rule.id
