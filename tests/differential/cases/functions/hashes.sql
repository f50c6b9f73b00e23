SELECT
  MD5(s),
  SHA1(s),
  SHA224(t),
  SHA256(s),
  SHA384(t),
  SHA512(t),
  SHA2(s, 256),
  HASH_CODE(s),
  HASH_CODE(n)
FROM texts;
