<?xml version="1.0" encoding="utf-8"?>
<zone>
  <description>Written by kubelift.</description>
{% for source in sources %}
  <source address="{{ source }}"/>
{% endfor %}
</zone>
