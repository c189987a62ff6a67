<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x3" complete_nodeset="0x3">
    <object type="Package" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1">
      <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0001:[10-1c]">
        <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0001:[11-1b]" pci_busid="0001:10:01.0" pci_type="0604 [1000:c030] [0000:0000] 00">
          <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0001:[12-1b]" pci_busid="0001:11:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
            <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0001:[1a-1a]" pci_busid="0001:12:00.0" pci_type="0604 [1000:c030] [0000:0000] 00">
              <object type="PCIDev" pci_busid="0001:1a:00.0" pci_type="0302 [10de:2330] [0000:0000] a1"/>
            </object>
            <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0001:[1b-1b]" pci_busid="0001:12:01.0" pci_type="0604 [1000:c030] [0000:0000] 00">
              <object type="PCIDev" pci_busid="0001:1b:00.0" pci_type="0302 [10de:2330] [0000:0000] a1"/>
            </object>
          </object>
        </object>
        <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0001:[1c-1c]" pci_busid="0001:10:02.0" pci_type="0604 [1000:c030] [0000:0000] 00">
          <object type="PCIDev" pci_busid="0001:1c:00.0" pci_type="0302 [10de:2330] [0000:0000] a1"/>
        </object>
      </object>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0001:[1d-1d]">
        <object type="PCIDev" pci_busid="0001:1d:00.0" pci_type="0302 [10de:2330] [0000:0000] a1"/>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2">
      <object type="NUMANode" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0001:[1e-1f]">
        <object type="PCIDev" pci_busid="0001:1e:00.0" pci_type="0302 [10de:2330] [0000:0000] a1"/>
        <object type="PCIDev" pci_busid="0001:1f:00.0" pci_type="0302 [10de:2330] [0000:0000] a1"/>
      </object>
    </object>
  </object>
</topology>
