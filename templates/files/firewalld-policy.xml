<?xml version="1.0" encoding="utf-8"?>
<policy priority="-1000" target="CONTINUE">
  <description>Written by kubelift.</description>
  <ingress-zone name="ANY"/>
  <egress-zone name="{{ to }}"/>
{% for port in ports %}
  <port port="{{ port }}" protocol="tcp"/>
{% endfor %}
{% for source in sources %}
  <rule family="{{ 'ipv6' if ':' in source else 'ipv4' }}"><source address="{{ source }}"/><accept/></rule>
{% endfor %}
</policy>
