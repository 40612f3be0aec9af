<!-- Local mode is all defaults, but the file must exist. -->
<configuration/>
