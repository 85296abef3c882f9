profile: quick
name: quick
