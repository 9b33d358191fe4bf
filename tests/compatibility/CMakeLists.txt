# What holds the promises of docs/compatibility.md.
