SELECT
  PARSE_URL('https://me@example.com:8080/a/b?k=' || t || '&j=2#top', 'HOST'),
  PARSE_URL('https://me@example.com:8080/a/b?k=' || t || '&j=2#top', 'QUERY', 'k'),
  PARSE_URL('https://me@example.com:8080/' || t, 'AUTHORITY'),
  PARSE_URL('http://example.com/p?q=' || t, 'FILE'),
  PARSE_URL('http://example.com/' || t, 'PATH'),
  PARSE_URL('http://example.com/#' || t, 'REF'),
  PARSE_URL('ftp://example.com/' || t, 'PROTOCOL'),
  PARSE_URL(s, 'HOST')
FROM texts;
