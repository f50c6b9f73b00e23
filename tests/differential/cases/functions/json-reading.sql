SELECT
  j IS JSON,
  j IS JSON OBJECT,
  j IS JSON ARRAY,
  j IS JSON SCALAR,
  JSON_EXISTS(j, '$.a'),
  JSON_EXISTS(j, 'lax $.u'),
  JSON_EXISTS(j, 'strict $.zz' TRUE ON ERROR),
  JSON_VALUE(j, '$.a'),
  JSON_VALUE(j, '$.b.c[1]'),
  JSON_VALUE(j, '$.t'),
  JSON_VALUE(j, '$.b'),
  JSON_VALUE(j, '$[0]'),
  JSON_VALUE(j, '$'),
  JSON_VALUE(j, '$.[''a b'']'),
  JSON_VALUE(j, '$.n' RETURNING INT),
  JSON_VALUE(j, 'lax $.zz' DEFAULT 'none' ON EMPTY DEFAULT 'bad' ON ERROR),
  JSON_VALUE(j, '$.zz' DEFAULT 'none' ON EMPTY DEFAULT 'bad' ON ERROR)
FROM documents;
